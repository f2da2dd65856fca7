//! Whatever goes wrong on one rank, every rank ends, and says why.

use std::process;

use petal::prelude::*;

use crate::{
    Grid, jacobi,
    launch::{folder, launch, launched_as},
    repeated,
};

const RANKS: usize = 3;

/// Runs `program` on each rank as a `main` would be. The job must fail, and `hearers` ranks must end
/// with an error that has all of `words`.
fn expect_ending(name: &str, hearers: usize, words: &[&str], program: fn(bool) -> Result<()>) {
    if let Some(rank) = launched_as() {
        let outcome = program(rank == 1);
        let message = outcome.err().map(|error| format!("ended with <{error}>\n"));
        eprint!("{}", message.as_deref().unwrap_or_default());
        process::exit(message.is_some().into());
    }
    let (passed, printed) = launch(&format!("{}::{name}", module_path!()), RANKS);
    let endings = printed.split("ended with <").skip(1).map(|it| it.split_once(">\n").unwrap().0);
    let heard = endings.filter(|ending| words.iter().all(|word| ending.contains(word))).count();
    assert!(!passed && heard == hearers, "{heard} ranks said {words:?}:\n{printed}");
}

macro_rules! endings {
    ($($name:ident: $hearers:expr, $words:expr, $program:expr;)*) => {$(
        #[test]
        fn $name() {
            expect_ending(stringify!($name), $hearers, &$words, $program);
        }
    )*};
}

fn grid() -> Result<Grid> {
    indices([300, 100], 0).cast::<f64>().persist()
}

/// Work with exchanges before `middle` and after it.
fn around(middle: impl FnOnce(&Grid) -> Grid) -> Result<()> {
    repeated(40, &middle(&repeated(40, &grid()?, jacobi)), jacobi).sum().item().map(drop)
}

endings! {
    a_closure_panics: RANKS - 1, ["rank 1 panicked: too hot"], |is_odd| {
        around(|u| u.map(move |value| if is_odd { panic!("too hot") } else { value }))
    };
    the_program_panics: RANKS - 1, ["rank 1 exited early", "out of tea"], |is_odd| {
        drop(grid()?);
        assert!(!is_odd, "out of tea");
        around(Grid::clone)
    };
    a_rank_exits_before_it_computes: RANKS - 1, ["rank 1 exited early"], |is_odd| {
        if is_odd { Ok(()) } else { around(Grid::clone) }
    };
    a_rank_exits_between_computes: RANKS - 1, ["rank 1 exited early"], |is_odd| {
        let u = grid()?;
        if is_odd { Ok(()) } else { u.compute().map(drop) }
    };
    a_closure_exits: 0, [""], |is_odd| {
        around(|u| u.map(move |value| if is_odd { process::exit(0) } else { value }))
    };
    one_rank_builds_a_failed_array: RANKS, ["cannot broadcast"], |is_odd| {
        around(|u| if is_odd { u + zeros::<f64>([7]) } else { u.clone() })
    };
    one_rank_lacks_a_file: RANKS, ["absent.npy"], |is_odd| {
        if is_odd {
            npy::read::<f64>(folder().join("absent.npy"))?;
        }
        around(Grid::clone)
    };
    one_rank_divides_by_zero_in_a_vast_array: RANKS, ["integer division by zero"], |_| {
        // The indices are too many for the ranks to run it again alone.
        let wide = indices([3000, 1 << 14], 0).crop(shape!(~ 3000 ~ 8));
        (1 / (wide - 1500)).sum().item().map(drop)
    };
    graphs_differ: RANKS, ["endings.rs", "the ranks built different graphs"], |is_odd| {
        around(|u| if is_odd { u.sin() } else { u.cos() })
    };
    scalars_differ: RANKS, ["the ranks built different graphs"], |is_odd| {
        around(|u| u * f64::from(is_odd))
    };
    small_data_differ: RANKS, ["the ranks built different graphs"], |is_odd| {
        lazy(vec![true, is_odd]).all().item().map(drop)
    };
    one_rank_gathers_alone: RANKS, ["the ranks built different graphs"], |is_odd| {
        let u = grid()?;
        if is_odd {
            u.compute()?;
        }
        u.sum().item().map(drop)
    };
}
