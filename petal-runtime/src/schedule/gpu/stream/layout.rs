//! Turns a chain into a pipeline: a [`Chain`] in, a [`Stream`] that is not yet cut into blocks out.

use std::ops::Range;

use super::{
    Field, Layer, Linear, PREFETCH, Region, Stream, Supply, Tap, Window,
    chain::{Chain, Link, Member},
};
use crate::{
    lower::{Action, BufferId},
    schedule::gpu::nest::scalars,
};

/// The axis of the grid behind each axis of the stream. The last but one may be missing.
struct Axes(Vec<Option<usize>>);

impl Axes {
    fn of(chain: &Chain) -> Option<Self> {
        let last = chain.members[0].anchor.len() - 1;
        let links = || chain.members.iter().flat_map(|member| &member.links);
        let is_shifted = |&axis: &usize| links().any(|link| link.shift[axis] != 0);
        let (march, rows) = match *(0..last).filter(is_shifted).collect::<Vec<_>>() {
            [] => (last - 1, None),
            [march] => (march, None),
            [march, rows] => (march, Some(rows)),
            _ => return None,
        };
        let others = (0..last).filter(|&axis| axis != march && Some(axis) != rows);
        Some(Self(others.map(Some).chain([Some(march), rows, Some(last)]).collect()))
    }

    fn arrange<T: Clone, C: FromIterator<T>>(&self, values: &[T], missing: T) -> C {
        self.0.iter().map(|axis| axis.map_or(missing.clone(), |it| values[it].clone())).collect()
    }

    /// The values for the march, the rows and the columns.
    fn tiled<T: Clone>(&self, values: &[T], missing: T) -> [T; 3] {
        let all: Vec<T> = self.arrange(values, missing);
        std::array::from_fn(|at| all[all.len() - 3 + at].clone())
    }

    /// How many turns before its reader a link's strand must have a plane, and the shift in the block.
    fn lead(&self, link: &Link) -> (i64, [i64; 2]) {
        let [march, rows, columns] = self.tiled(&link.shift, 0);
        (march + i64::from([rows, columns] != [0, 0]), [rows, columns])
    }
}

/// Widens `hull` to hold `reach` moved by `shift`.
fn widen(hull: &mut Option<Region>, reach: &[Range<i64>], shift: &[i64]) {
    let moved = reach.iter().zip(shift).map(|(it, by)| it.start + by..it.end + by);
    let join = |(a, b): (&Range<i64>, Range<i64>)| a.start.min(b.start)..a.end.max(b.end);
    *hull = Some(match hull {
        Some(hull) => hull.iter().zip(moved).map(join).collect(),
        None => moved.collect(),
    });
}

impl Chain<'_> {
    /// The stream that stores the wanted buffers, and its core on the grid.
    pub fn lay_out(&self, is_wanted: impl Fn(BufferId) -> bool) -> Option<(Stream, Region)> {
        let (axes, reaches) = (Axes::of(self)?, self.reaches());
        let core = self.core(&reaches)?;
        let (mut fields, mut hull) = (Vec::new(), None);
        for (number, ((strand, reach), lag)) in
            self.strands.iter().zip(&reaches).zip(self.lags(&axes)).enumerate()
        {
            let corner: Vec<i64> = core.iter().map(|it| it.start).collect();
            let offset = strand.at.apply(&corner).next().expect("it has one output");
            let at = Linear { offset, strides: axes.arrange(strand.at.row(0), 0) };
            let (supply, store) = match (strand.member, reach) {
                (Some(_), _) => {
                    (Supply::Sibling, strand.buffer.filter(|&it| is_wanted(it)).map(|it| (it, at)))
                }
                (None, reach) => {
                    let limit = |(core, reach): (&Range<i64>, &Range<i64>)| {
                        reach.start..core.end - core.start + reach.end
                    };
                    let limits: Region = core.iter().zip(reach.as_ref()?).map(limit).collect();
                    let mut links = self.members.iter().flat_map(|member| &member.links);
                    let is_steady = axes.tiled(strand.at.row(0), 0)[0] == 0
                        && !links.any(|it| it.strand == number && axes.lead(it).1 != [0, 0]);
                    let (buffer, limits) = (strand.buffer, axes.arrange(&limits, 0..1));
                    (Supply::Input { buffer, at, limits, is_steady }, None)
                }
            };
            widen(&mut hull, reach.as_ref()?, &vec![0; core.len()]);
            let mut field = Field { prim: strand.prim, supply, lag, windows: Vec::new(), store };
            field.windows.push(Window { shift: [0, 0], len: field.delay() + 1 });
            field.lag -= field.delay() as i64;
            fields.push(field);
        }
        for member in &self.members {
            let layer = self.layer(member, &axes, &mut fields);
            fields[member.first].supply = Supply::Layer(Box::new(layer));
        }
        let first_turn = |(field, reach): (&Field, &Option<Region>)| {
            Some(field.lag + axes.tiled(reach.as_ref()?, 0..0)[0].start)
        };
        let first = fields.iter().zip(&reaches).filter_map(first_turn).min()?;
        let last = fields.iter().filter(|it| it.store.is_some()).map(|it| it.lag).max()?;
        let [_, rows, columns] = axes.tiled(&hull?, 0..0);
        let lens: Vec<usize> = core.iter().map(|it| (it.end - it.start) as usize).collect();
        let stream = Stream {
            extents: axes.arrange(&lens, 1),
            threads: [1, 1],
            margins: [rows, columns].map(|it| [-it.start as usize, it.end as usize]),
            strip: 1,
            run_up: [-first, last],
            residents: 1,
            fields,
        };
        Some((stream, core))
    }

    /// For each strand, how far the points that are needed of it reach past each end of the core.
    fn reaches(&self) -> Vec<Option<Region>> {
        let mut reaches = vec![None; self.strands.len()];
        for member in self.members.iter().rev() {
            let still = vec![0; member.anchor.len()];
            let mut reach = Some(still.iter().map(|_| 0..0).collect());
            let results = &mut reaches[member.first..][..member.main.stores.len()];
            results.iter().flatten().for_each(|it: &Region| widen(&mut reach, it, &still));
            results.fill(reach.clone());
            for (link, reach) in member.links.iter().zip(reach.iter().cycle()) {
                widen(&mut reaches[link.strand], reach, &link.shift);
            }
        }
        reaches
    }

    /// The points for which only main kernels are needed, if there are any.
    fn core(&self, reaches: &[Option<Region>]) -> Option<Region> {
        let mut core = Region::from_elem(i64::MIN..i64::MAX, self.members[0].anchor.len());
        for member in &self.members {
            for (axis, reach) in reaches[member.first].as_ref()?.iter().enumerate() {
                let (anchor, len) = (member.anchor[axis], member.main.extents[axis] as i64);
                core[axis].start = core[axis].start.max(-anchor - reach.start);
                core[axis].end = core[axis].end.min(len - anchor - reach.end);
            }
        }
        core.iter().all(|it| !it.is_empty()).then_some(core)
    }

    /// Members run as early as they can, and inputs arrive as late as they can.
    fn lags(&self, axes: &Axes) -> Vec<i64> {
        let mut lags = vec![i64::MAX; self.strands.len()];
        for member in &self.members {
            let is_computed = |link: &&Link| self.strands[link.strand].member.is_some();
            let ready =
                member.links.iter().filter(is_computed).map(|it| lags[it.strand] + axes.lead(it).0);
            let lag = ready.max().unwrap_or(PREFETCH as i64);
            lags[member.first..][..member.main.stores.len()].fill(lag);
            for link in member.links.iter().filter(|link| !is_computed(link)) {
                lags[link.strand] = lags[link.strand].min(lag - axes.lead(link).0);
            }
        }
        lags
    }

    /// Gives the fields the windows that a member reads.
    fn layer(&self, member: &Member, axes: &Axes, fields: &mut [Field]) -> Layer {
        let Action::Body(body) = &member.main.action else { unreachable!("members have bodies") };
        let lag = fields[member.first].lag;
        let tap = |link: &Link| {
            let ((lead, shift), field) = (axes.lead(link), &mut fields[link.strand]);
            let age = match (&field.supply, shift) {
                (Supply::Input { is_steady: true, .. }, _) => 0,
                (_, [0, 0]) => (lag - lead - field.lag) as usize,
                _ => (lag - lead - field.lag) as usize - field.delay(),
            };
            let window =
                field.windows.iter().position(|it| it.shift == shift).unwrap_or_else(|| {
                    field.windows.push(Window { shift, len: 0 });
                    field.windows.len() - 1
                });
            field.windows[window].len = field.windows[window].len.max(age + 1);
            Tap { field: link.strand, window, age }
        };
        Layer {
            body: body.clone(),
            scalars: scalars(self.program, member.main),
            taps: member.links.iter().map(tap).collect(),
            loads: member.main.loads.len(),
        }
    }
}
