//! A map of a chip: which partition has each SM and each color.

use std::collections::BTreeMap;

use fgpu_analysis::{Label, Tables, distinct, grouped};
use fgpu_core::{BackendKind, ColorSet, Layout, SmSet};
use plotters::style::colors::WHITE;
use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBColor};

use crate::draw::{Canvas, GRID, Head, INK, Key, LINE, Page, Pen, Series, Slot};
use crate::names::Role;
use crate::{Chart, Facts};

const TILE: i32 = 40;
/// A longer row, as of a side whose GPCs are not known, goes on in the next.
const MOST_ACROSS: usize = 20;
const MOST_PLANS: usize = 8;
const MOST_NAMED: usize = 16;

/// What a partition or a tenant got. With no set, it may use all.
struct Grant<'a> {
    plan: &'a Label,
    owner: String,
    sms: Option<&'a SmSet>,
    colors: Option<&'a ColorSet>,
}

/// A map for each number of partitions and each scenario, on devices whose layout is known.
pub fn maps<'a>(tables: &'a Tables, facts: &'a Facts) -> Vec<Chart<'a>> {
    let chart =
        |(backend, device): (BackendKind, &Label), name, subject: String, role, grants: Vec<_>| {
            let (layout, name) = (
                facts.layouts.get(device)?,
                format!("partitions-{device}-{name}"),
            );
            let owned = device.clone();
            let paint = move |page: &mut Page| {
                draw(page, layout, &grants, |plan| facts.names.of(role, plan));
                if grants.iter().any(|grant| grant.colors.is_some()) {
                    page.note_colors(&owned, facts);
                }
            };
            Some(Chart::new(
                name,
                &format!("SMs and colors {subject}"),
                backend,
                paint,
            ))
        };
    // A budget changes no SM and no color.
    let rows = tables
        .partitions
        .iter()
        .filter(|row| row.setting().unbudgeted().is_none());
    let splits = grouped(rows, |row| (row.backend, &row.device, row.partitions));
    let splits = splits.filter_map(|((backend, device, partitions), rows)| {
        let grants = rows.into_iter().map(|row| Grant {
            plan: &row.mechanism,
            owner: match row.partition {
                0 => "the measured tenant".into(),
                other => format!("neighbor {other}"),
            },
            sms: Some(&row.sms),
            colors: row.colors.as_ref(),
        });
        let subject = format!("of {}", facts.names.split(device, partitions));
        chart(
            (backend, device),
            partitions.to_string(),
            subject,
            Role::Mechanism,
            grants.collect(),
        )
    });
    let rows = tables
        .scenarios
        .tenants
        .iter()
        .filter(|row| row.sms.is_some());
    let scenarios = grouped(rows, |row| (row.backend, &row.device, &row.scenario));
    let scenarios = scenarios.filter_map(|((backend, device, scenario), rows)| {
        let grants = rows.into_iter().map(|row| Grant {
            plan: &row.policy,
            owner: facts.names.of(Role::Workload, &row.tenant),
            sms: row.sms.as_ref(),
            colors: row.colors.as_ref(),
        });
        let subject = format!(
            "at the start of {}",
            facts.names.scenario_on(scenario, device)
        );
        chart(
            (backend, device),
            scenario.to_string(),
            subject,
            Role::Policy,
            grants.collect(),
        )
    });
    splits.chain(scenarios).collect()
}

/// A line on the devices that have grants but no map, if there are any.
pub fn unmapped(tables: &Tables, facts: &Facts) -> Option<String> {
    let tenants = tables
        .scenarios
        .tenants
        .iter()
        .filter(|row| row.sms.is_some());
    let mut devices =
        (tables.partitions.iter().map(|row| &row.device)).chain(tenants.map(|row| &row.device));
    let device = devices.find(|device| !facts.layouts.contains_key(device))?;
    Some(format!(
        "the map of {device}, whose layout in run.json cannot be read"
    ))
}

/// A line of the map.
struct Strip {
    name: String,
    /// SMs or colors.
    members: Vec<usize>,
    is_color: bool,
}

fn strips(layout: &Layout, side: usize) -> Vec<Strip> {
    let mut strips = Vec::new();
    let mut add = |mut name: String, members: Vec<usize>, is_color| {
        let across = members
            .len()
            .div_ceil(members.len().div_ceil(MOST_ACROSS).max(1));
        strips.extend(members.chunks(across.max(1)).map(|members| Strip {
            name: std::mem::take(&mut name),
            members: members.into(),
            is_color,
        }));
    };
    let gpcs = BTreeMap::from_iter(grouped(layout.sms_of(side).iter(), |&sm| {
        layout.sm_gpcs[sm]
    }));
    let are_known = gpcs.len() > 1;
    for (gpc, sms) in gpcs {
        let name = if are_known {
            format!("GPC {gpc}")
        } else {
            "SMs".into()
        };
        add(name, sms, false);
    }
    add(
        "colors".into(),
        layout.colors_of(side).iter().collect(),
        true,
    );
    strips
}

/// Light enough for a digit on it.
fn fill(owner: usize) -> RGBColor {
    let (red, green, blue) = Series(owner).color().rgb();
    let lighten = |part: u8| 255 - (255 - part) / 5 * 2;
    RGBColor(lighten(red), lighten(green), lighten(blue))
}

fn draw(page: &mut Page, layout: &Layout, grants: &[Grant<'_>], name: impl Fn(&Label) -> String) {
    let owners = distinct(grants.iter().map(|grant| &grant.owner));
    let entry = |(index, owner)| (Key::Swatch(fill(index)), format!("{index}: {owner}"));
    let named = page.keep(owners.iter().enumerate().map(entry), MOST_NAMED, "names");
    page.legend("", named);
    let plans = page.keep(grouped(grants, |grant| grant.plan), MOST_PLANS, "plans");
    let sides = Vec::from_iter((0..layout.side_count()).map(|side| strips(layout, side)));
    let indent = Pen::NOTE.widest(sides.iter().flatten().map(|strip| &strip.name)) + 14;
    let across = sides.iter().flatten().map(|strip| strip.members.len());
    let across = across.max().unwrap_or(1) as i32;
    let tile = TILE.max(Pen::NOTE.width(&owners.len().to_string()) + 6);
    let map = Map {
        owners,
        indent,
        tile: tile.min((page.room() - indent) / across),
    };
    let panels = plans
        .iter()
        .flat_map(|plan| (0..sides.len()).map(move |side| (plan, side)));
    page.panels(
        &Vec::from_iter(panels),
        [0, (indent + across * map.tile).max(480)],
        |((plan, _), side)| match sides.len() {
            1 => Head::titled(name(plan)),
            _ => Head::titled(format!("{}, side {side}", name(plan))),
        },
        |canvas, ((_, grants), side), slot| map.draw(canvas, &sides[*side], grants, slot),
    );
    page.note(
        "A square is an SM and a wide box a memory color, in rising order, with the number of its \
         owner. +: shared. Blank: unused. Mechanisms that fix no SMs have no map.",
    );
}

struct Map<'a> {
    owners: Vec<&'a String>,
    indent: i32,
    tile: i32,
}

impl Map<'_> {
    fn draw(
        &self,
        canvas: &mut Canvas,
        strips: &[Strip],
        grants: &[&Grant<'_>],
        slot: Slot,
    ) -> i32 {
        let mut top = slot.top + 6;
        for &Strip {
            ref name,
            ref members,
            is_color,
        } in strips
        {
            let mut width = self.tile;
            if is_color {
                width = ((slot.width() - self.indent) / members.len() as i32).min(2 * width);
                top += 8;
            }
            canvas.paragraph(name, Pen::NOTE, HPos::Left, (slot.left, top), self.indent);
            for (index, &member) in (0..).zip(members) {
                let has = |grant: &&&Grant<'_>| match is_color {
                    true => grant.colors.is_none_or(|colors| colors.contains(member)),
                    false => grant.sms.is_none_or(|sms| sms.contains(member)),
                };
                let left = slot.left + self.indent + index * width;
                self.draw_tile(
                    canvas,
                    grants.iter().filter(has).copied(),
                    (left, top),
                    width,
                );
            }
            top += LINE + 4;
        }
        top
    }

    fn draw_tile<'a>(
        &self,
        canvas: &mut Canvas,
        mut users: impl Iterator<Item = &'a Grant<'a>>,
        (left, top): (i32, i32),
        width: i32,
    ) {
        let number = |grant: &Grant<'_>| self.owners.iter().position(|it| **it == grant.owner);
        let (color, text) = match (users.next().and_then(number), users.next()) {
            (None, _) => (WHITE, String::new()),
            (Some(owner), None) => (fill(owner), owner.to_string()),
            (Some(_), Some(_)) => (GRID, "+".into()),
        };
        canvas.swatch([(left, top), (left + width, top + LINE)], color);
        let at = (left + width / 2, top);
        canvas.paragraph(&text, Pen::NOTE.colored(INK), HPos::Center, at, i32::MAX);
    }
}
