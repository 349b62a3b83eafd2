//! Which parts of the memory system each tenant uses.
//!
//! Colors that all tenants use alike form a *domain*: its slices and channels act as one server.
//! So tenants with colors of their own meet nowhere, and no rule has to say so.

use std::collections::BTreeSet;

use fgpu_core::{Grant, LINE_BYTES, Layout, Profile};
use smallvec::SmallVec;

use super::timing::Flow;

/// Some of a tenant's requests: from its SMs on one side, for lines of one domain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Route {
    /// The part of the tenant's SMs that are on that side, and of its lines that are in `home`.
    pub sms: f64,
    pub lines: f64,
    pub home: usize,
    /// The domain that the SMs ask. It keeps copies if it is not the home.
    pub near: usize,
}

impl Route {
    pub fn is_far(&self) -> bool {
        self.home != self.near
    }

    pub fn share(&self) -> f64 {
        self.sms * self.lines
    }

    /// The places in `domain` that it takes for each of its tenant's lines, if a line has so many
    /// `readers` while it is resident.
    pub fn places_in(&self, domain: usize, readers: f64) -> f64 {
        match domain {
            _ if domain == self.home => self.share(),
            _ if domain == self.near => self.lines * self.wants(readers),
            _ => 0.0,
        }
    }

    /// The chance that any of a line's `readers` is on its side.
    pub fn wants(&self, readers: f64) -> f64 {
        1.0 - (1.0 - self.sms).powf(readers.max(1.0))
    }
}

pub(super) struct Domain {
    pub colors: Vec<usize>,
    pub side: usize,
    /// Its part of all slices and channels.
    pub share: f64,
    pub lines: f64,
}

pub(super) struct Topology {
    pub domains: Vec<Domain>,
    /// By tenant.
    pub routes: Vec<Vec<Route>>,
    /// By tenant, its group of the crossbar's ports. Tenants that share a port are in one group.
    pub port_groups: Vec<usize>,
    /// By group.
    pub port_counts: Vec<f64>,
    /// By tenant, how many SMs share each of its ports on average.
    pub sms_per_port: Vec<f64>,
}

impl Topology {
    pub fn new(profile: &Profile, layout: &Layout, grants: &[&Grant]) -> Self {
        let colors = layout.color_count();
        let by_side = Vec::from_iter(grants.iter().map(|grant| {
            let mut counts = [0.0; 2];
            let own = (0..layout.sm_count()).filter(|&sm| grant.has_sm(sm));
            own.for_each(|sm| counts[layout.sm_sides[sm]] += 1.0);
            counts.map(|count| count / f64::max(counts[0] + counts[1], 1.0))
        }));
        let peers = peers(layout);
        // Who has lines in a color, and who keeps copies there.
        let users = |color: usize| {
            let side = layout.color_sides[color];
            let copies = |grant| {
                (0..colors).any(|far| peers[far] == color && far != color && has_color(grant, far))
            };
            let each = grants.iter().zip(&by_side);
            (
                side,
                Vec::from_iter(each.map(|(grant, sms)| {
                    (has_color(grant, color), sms[side] > 0.0 && copies(grant))
                })),
            )
        };
        // Colors that nobody uses get no domain.
        let is_used = |color: &usize| users(*color).1.iter().any(|it| it.0 || it.1);
        let used = Vec::from_iter((0..colors).filter(is_used));
        let (numbers, count) = classes(used.iter().copied().map(users));
        let mut domain_of = vec![count; colors];
        used.iter()
            .zip(numbers)
            .for_each(|(&color, number)| domain_of[color] = number);
        let domain = |index| {
            let own = Vec::from_iter((0..colors).filter(|&color| domain_of[color] == index));
            let share = own.len() as f64 / colors as f64;
            Domain {
                side: layout.color_sides[own[0]],
                colors: own,
                share,
                lines: share * (profile.l2_size().0 / LINE_BYTES) as f64,
            }
        };
        let routes = |(grant, by_side): (&&Grant, &[f64; 2])| {
            let own = Vec::from_iter((0..colors).filter(|&color| has_color(grant, color)));
            let mut routes: Vec<Route> = Vec::new();
            for (side, &sms) in by_side.iter().enumerate().filter(|it| *it.1 > 0.0) {
                let first = routes.len();
                for &color in &own {
                    let asked = if layout.color_sides[color] == side {
                        color
                    } else {
                        peers[color]
                    };
                    let (home, near, lines) =
                        (domain_of[color], domain_of[asked], 1.0 / own.len() as f64);
                    match routes[first..]
                        .iter_mut()
                        .find(|it| (it.home, it.near) == (home, near))
                    {
                        Some(route) => route.lines += lines,
                        None => routes.push(Route {
                            sms,
                            lines,
                            home,
                            near,
                        }),
                    }
                }
            }
            routes
        };
        let ports = ports_of_sms(profile);
        let used = Vec::from_iter(grants.iter().map(|grant| {
            let own = (0..ports.len()).filter(|&sm| grant.has_sm(sm));
            let mut used = Vec::from_iter(own.map(|sm| ports[sm]));
            used.dedup();
            used
        }));
        let sms_per_port = |used: &Vec<usize>| {
            ports.iter().filter(|it| used.contains(it)).count() as f64 / used.len().max(1) as f64
        };
        let (port_groups, groups) = connected(&used);
        let port_count = |group| {
            let members = used.iter().zip(&port_groups).filter(|it| *it.1 == group);
            BTreeSet::from_iter(members.flat_map(|it| it.0))
                .len()
                .max(1) as f64
        };
        let port_counts = (0..groups).map(port_count).collect();
        Self {
            domains: (0..count).map(domain).collect(),
            routes: grants.iter().zip(&by_side).map(routes).collect(),
            port_groups,
            port_counts,
            sms_per_port: used.iter().map(sms_per_port).collect(),
        }
    }

    /// Tells each of `flows` whether another uses its ports.
    pub fn share_ports(&self, flows: &mut [Flow<'_>]) {
        let mut users = SmallVec::<[u8; 16]>::from_elem(0, self.port_counts.len());
        flows
            .iter()
            .for_each(|flow| users[self.port_groups[flow.tenant]] += 1);
        for flow in flows {
            flow.shares_ports =
                users[self.port_groups[flow.tenant]] > 1 && self.sms_per_port[flow.tenant] > 1.0;
        }
    }
}

fn has_color(grant: &Grant, color: usize) -> bool {
    grant.colors.as_ref().is_none_or(|it| it.contains(color))
}

/// The tenants in groups that share no port, domain or link with each other.
pub(super) fn islands(profile: &Profile, layout: &Layout, grants: &[&Grant]) -> Vec<Vec<usize>> {
    #[derive(PartialEq)]
    enum Part {
        Ports(usize),
        Domain(usize),
        Link,
    }
    let whole = Topology::new(profile, layout, grants);
    let parts = |(routes, &ports): (&Vec<Route>, &usize)| {
        let domains = routes
            .iter()
            .flat_map(|it| [it.home, it.near])
            .map(Part::Domain);
        let link = routes.iter().any(Route::is_far).then_some(Part::Link);
        Vec::from_iter(domains.chain(link).chain([Part::Ports(ports)]))
    };
    let (island_of, count) = connected(&Vec::from_iter(
        whole.routes.iter().zip(&whole.port_groups).map(parts),
    ));
    let tenants = |island| {
        (0..grants.len())
            .filter(|&it| island_of[it] == island)
            .collect()
    };
    (0..count).map(tenants).collect()
}

/// Numbers the different `items` in the order in which they come, and says how many there are.
fn classes<T: PartialEq>(items: impl Iterator<Item = T>) -> (Vec<usize>, usize) {
    let mut known = Vec::new();
    let class = |item| {
        known.iter().position(|it| *it == item).unwrap_or_else(|| {
            known.push(item);
            known.len() - 1
        })
    };
    (items.map(class).collect(), known.len())
}

/// By color, the one on the other side that keeps copies of its lines, or itself without sides.
fn peers(layout: &Layout) -> Vec<usize> {
    let sides = &layout.color_sides;
    let peer = |color: usize| {
        let rank = sides[..color]
            .iter()
            .filter(|&&it| it == sides[color])
            .count();
        let others = (0..sides.len()).filter(|&other| sides[other] != sides[color]);
        others.cycle().nth(rank).unwrap_or(color)
    };
    (0..sides.len()).map(peer).collect()
}

fn ports_of_sms(profile: &Profile) -> Vec<usize> {
    let sharers = profile.crossbar.port.as_ref().map_or(1, |port| port.sms);
    let (mut ports, mut count) = (Vec::new(), 0);
    for &sms in profile.gpcs.iter().flatten() {
        ports.extend((0..sms).map(|sm| count + usize::from(sm / sharers)));
        count += usize::from(sms.div_ceil(sharers));
    }
    ports
}

/// Numbers the groups of tenants that use something in common, and says how many there are.
fn connected<T: PartialEq>(used: &[Vec<T>]) -> (Vec<usize>, usize) {
    let mut labels = Vec::from_iter(0..used.len());
    for (tenant, own) in used.iter().enumerate() {
        for other in (0..tenant).filter(|&other| used[other].iter().any(|it| own.contains(it))) {
            let (from, to) = (labels[tenant], labels[other]);
            labels
                .iter_mut()
                .filter(|it| **it == from)
                .for_each(|it| *it = to);
        }
    }
    classes(labels.into_iter())
}
