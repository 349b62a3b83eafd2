//! The accesses that wait in a channel, in lists that share one small pool.

use super::Access;
use crate::engine::{NONE, Pool};

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub access: Access,
    pub arrival: u64,
    next: u32,
}

/// In the order of arrival.
#[derive(Clone, Copy)]
pub(super) struct List {
    head: u32,
    tail: u32,
}

impl Default for List {
    fn default() -> Self {
        Self {
            head: NONE,
            tail: NONE,
        }
    }
}

impl List {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.head == NONE
    }
}

#[derive(Default)]
pub(super) struct Lists {
    nodes: Pool<Node>,
    arrivals: u64,
}

impl Lists {
    /// A node that is in no list yet.
    #[inline]
    pub fn add(&mut self, access: Access) -> u32 {
        self.arrivals += 1;
        self.nodes.insert(Node {
            access,
            arrival: self.arrivals,
            next: NONE,
        })
    }

    #[inline]
    pub fn remove(&mut self, node: u32) -> Access {
        self.nodes.release(node);
        self.nodes[node].access
    }

    #[inline]
    pub fn access(&self, node: u32) -> &Access {
        &self.nodes[node].access
    }

    /// The first node of a list that has one.
    #[inline]
    pub fn first(&self, list: List) -> &Node {
        &self.nodes[list.head]
    }

    #[inline]
    pub fn push(&mut self, list: &mut List, node: u32) {
        self.nodes[node].next = NONE;
        if list.is_empty() {
            list.head = node;
        } else {
            self.nodes[list.tail].next = node;
        }
        list.tail = node;
    }

    #[inline]
    pub fn pop(&self, list: &mut List) -> Option<u32> {
        let node = (!list.is_empty()).then_some(list.head)?;
        list.head = self.nodes[node].next;
        Some(node)
    }
}
