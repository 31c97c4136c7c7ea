//! Places a directed graph in rows, top to bottom. An edge that skips a row gets a waypoint there.

use std::fmt::Write;

pub(super) const NODE_WIDTH: i64 = 148;
pub(super) const NODE_HEIGHT: i64 = 48;
const ROW_GAP: i64 = 40;
const COLUMN_GAP: i64 = 18;
/// Leaves room for a loop beside the last node of a row.
const MARGIN: i64 = 22;

#[derive(Default)]
pub(super) struct Layout {
    pub(super) width: i64,
    pub(super) height: i64,
    /// The top left of each node.
    pub(super) corners: Vec<(i64, i64)>,
    /// Each edge as an SVG path, from its source to its target.
    pub(super) paths: Vec<String>,
}

/// A node, or a waypoint. The nodes come first, in their own order.
struct Slot {
    row: usize,
    width: i64,
    centre: i64,
    above: Vec<usize>,
}

pub(super) fn arrange(count: usize, edges: &[(usize, usize)]) -> Layout {
    let rows = rows(count, edges);
    let slot = |row, width| Slot { row, width, centre: 0, above: Vec::new() };
    let mut slots: Vec<_> = rows.iter().map(|&row| slot(row, NODE_WIDTH)).collect();
    // Each edge's slots, from the top down.
    let mut chains = Vec::new();
    for &(from, to) in edges {
        let (top, bottom) = if rows[from] <= rows[to] { (from, to) } else { (to, from) };
        let first_waypoint = slots.len();
        slots.extend((rows[top] + 1..rows[bottom]).map(|row| slot(row, 0)));
        let mut chain: Vec<_> =
            [top].into_iter().chain(first_waypoint..slots.len()).chain([bottom]).collect();
        chain.dedup();
        chain.windows(2).for_each(|pair| slots[pair[1]].above.push(pair[0]));
        chains.push(chain);
    }
    let row_count = rows.iter().max().map_or(0, |last| last + 1);
    (0..row_count).for_each(|row| place(&mut slots, row));
    let left = slots.iter().map(|slot| slot.centre - slot.width / 2).min().unwrap_or(0);
    slots.iter_mut().for_each(|slot| slot.centre += MARGIN - left);
    Layout {
        width: slots.iter().map(|slot| slot.centre + slot.width / 2).max().unwrap_or(0) + MARGIN,
        height: top_of(row_count) - ROW_GAP + MARGIN,
        corners: slots[..count].iter().map(|slot| (slot.centre - NODE_WIDTH / 2, top_of(slot.row))).collect(),
        paths: (0..edges.len()).map(|edge| trace(&slots, &chains, edge, edges[edge].0)).collect(),
    }
}

/// Puts each node below all that lead to it, but for the edges that close a loop.
fn rows(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let targets = |node| edges.iter().filter(move |(from, _)| *from == node).map(|&(_, to)| to);
    let (mut is_seen, mut finished) = (vec![false; count], Vec::new());
    for start in 0..count {
        let mut stack = if is_seen[start] { Vec::new() } else { vec![start] };
        while let Some(&node) = stack.last() {
            is_seen[node] = true;
            match targets(node).find(|&to| !is_seen[to]) {
                Some(to) => stack.push(to),
                None => finished.extend(stack.pop()),
            }
        }
    }
    let (mut rows, mut is_fixed) = (vec![0; count], vec![false; count]);
    for &node in finished.iter().rev() {
        is_fixed[node] = true;
        for to in targets(node).filter(|&to| !is_fixed[to]) {
            rows[to] = rows[to].max(rows[node] + 1);
        }
    }
    rows
}

/// Sets a row's slots as near beneath those that lead to them as they fit.
fn place(slots: &mut [Slot], row: usize) {
    let ideal = |slot: &Slot| mean(slot.above.iter().map(|&above| slots[above].centre));
    let members = slots.iter().enumerate().filter(|(_, slot)| slot.row == row);
    let mut members: Vec<_> = members.map(|(index, slot)| (ideal(slot), index)).collect();
    members.sort_unstable();
    let mut edge = i64::MIN / 2;
    for &(ideal, index) in &members {
        let slot = &mut slots[index];
        slot.centre = ideal.max(edge + COLUMN_GAP + slot.width / 2);
        edge = slot.centre + slot.width / 2;
    }
    let drift = mean(members.iter().map(|&(ideal, index)| slots[index].centre - ideal));
    members.iter().for_each(|&(_, index)| slots[index].centre -= drift);
}

fn mean(values: impl ExactSizeIterator<Item = i64>) -> i64 {
    let count = values.len().max(1) as i64;
    values.sum::<i64>() / count
}

fn top_of(row: usize) -> i64 {
    MARGIN + row as i64 * (NODE_HEIGHT + ROW_GAP)
}

fn trace(slots: &[Slot], chains: &[Vec<usize>], edge: usize, source: usize) -> String {
    let chain = &chains[edge];
    if let [only] = chain[..] {
        let (x, y) = (slots[only].centre + NODE_WIDTH / 2, top_of(slots[only].row));
        return format!("M{x} {}c22 -6 22 26 0 20", y + NODE_HEIGHT / 2 - 10);
    }
    // The edges on one side of a node spread out along it, in the order of where they lead.
    let port = |slot: usize, is_below: bool| {
        let (near, far) = if is_below { (0, 1) } else { (1, 0) };
        let neighbours = chains.iter().enumerate().filter_map(|(other, chain)| {
            Some((slots[chain.windows(2).find(|pair| pair[near] == slot)?[far]].centre, other))
        });
        let mut neighbours: Vec<_> = neighbours.collect();
        neighbours.sort_unstable();
        let rank = neighbours.iter().position(|&(_, other)| other == edge).unwrap_or(0) as i64;
        let Slot { centre, width, row, .. } = slots[slot];
        let x = centre - width / 2 + width * (rank + 1) / (neighbours.len() as i64 + 1);
        (x, top_of(row) + if is_below { NODE_HEIGHT } else { 0 })
    };
    let mut points: Vec<_> =
        chain.windows(2).flat_map(|pair| [port(pair[0], true), port(pair[1], false)]).collect();
    if chain[0] != source {
        points.reverse();
    }
    let mut path = format!("M{} {}", points[0].0, points[0].1);
    for (&(from_x, from_y), &(x, y)) in points.iter().zip(&points[1..]) {
        let middle = i64::midpoint(from_y, y);
        let _ = write!(path, "C{from_x} {middle} {x} {middle} {x} {y}");
    }
    path
}

#[cfg(test)]
mod tests {
    use super::{NODE_HEIGHT, NODE_WIDTH, arrange};

    #[test]
    fn no_graph_of_four_nodes_has_overlaps_or_leaves_its_canvas() {
        let pairs: Vec<_> = (0..4).flat_map(|from| (0..4).map(move |to| (from, to))).collect();
        for chosen in (0..1_u32 << pairs.len()).step_by(7) {
            let edges: Vec<_> =
                (0..pairs.len()).filter(|bit| chosen >> bit & 1 == 1).map(|bit| pairs[bit]).collect();
            let layout = arrange(4, &edges);
            for (index, &(x, y)) in layout.corners.iter().enumerate() {
                assert!(
                    x >= 0 && x + NODE_WIDTH <= layout.width && y + NODE_HEIGHT <= layout.height,
                    "{edges:?}"
                );
                let overlaps =
                    |&(other_x, other_y): &(i64, i64)| other_y == y && (other_x - x).abs() < NODE_WIDTH;
                assert!(!layout.corners[..index].iter().any(overlaps), "{edges:?}");
            }
        }
    }

    #[test]
    fn an_edge_that_closes_a_loop_runs_upwards() {
        let layout = arrange(3, &[(0, 1), (1, 2), (2, 0)]);
        let tops: Vec<_> = layout.corners.iter().map(|(_, y)| *y).collect();
        assert!(tops.is_sorted_by(|above, below| above < below));
        assert!(layout.paths[2].ends_with(&format!(" {}", tops[0] + NODE_HEIGHT)));
    }
}
