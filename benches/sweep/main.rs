//! Every public operation beside its best spelling in ndarray and rayon, sorted by their ratio.
//!
//! A case's name has its group, operation, element type, layout, outline and size, and arguments
//! pick cases by those words: `benches/fair sweep moves u8,f32 ^broadcast --sizes 1e2,1e7`. Each
//! element-wise operation runs on every type that has it, in one layout. All other operations run
//! in every layout and outline, on a type of each size.

#[path = "../duel/mod.rs"]
mod duel;
mod elementwise;
mod interfaces;
mod moves;
mod reductions;
mod routines;
mod scene;

use std::process::ExitCode;

use clap::Parser;
use duel::Duel;
use petal::prelude::*;
use scene::{Layout, Outline, Setting};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: duel::Options,
    /// About how many elements the inputs have.
    #[arg(long, value_delimiter = ',', default_value = "1e5")]
    sizes: Vec<f64>,
    /// Print each plan.
    #[arg(long)]
    explain: bool,
}

/// Runs some groups of cases on the inputs of each type.
macro_rules! on_types {
    ($setting:expr, $($type:ty),* => $groups:tt) => {$(
        on_types!(@each $setting.scene::<$type>(), $groups);
    )*};
    (@each $scene:expr, [$($group:path),*]) => {{
        let scene = $scene;
        $($group(&scene);)*
    }};
}

fn main() -> ExitCode {
    let Arguments { options, sizes, explain } = Arguments::parse();
    let duel = Duel::new(options);
    for size in sizes {
        let setting = |layout, outline| Setting { duel: &duel, layout, outline, size, explain };
        elementwise::cases(setting(Layout::Contiguous, Outline::Prime));
        for layout in Layout::ALL {
            for setting in Outline::ALL.map(|outline| setting(layout, outline)) {
                on_types!(setting, u8, i32 => [moves::cases, reductions::real, routines::real]);
                on_types!(setting, i16 => [moves::cases, reductions::real]);
                on_types!(setting, f32, f64 => [
                    moves::cases, reductions::real, reductions::float, routines::real, routines::float
                ]);
                on_types!(setting, Complex<f32> => [moves::cases]);
                on_types!(setting, bool => [reductions::logical]);
                on_types!(setting, f64 => [interfaces::cases]);
            }
        }
    }
    duel.report()
}
