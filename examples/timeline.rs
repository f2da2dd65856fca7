//! Records which worker runs which shard when, as a timeline for <https://ui.perfetto.dev>.
//!
//! Petal opens `tracing` spans for planning (`lower`, `schedule`, `compile`) and for every task, so
//! any subscriber can collect them. The file is the first argument, or `timeline.json`.

use std::{error::Error, fs::File};

use petal::prelude::*;
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "timeline.json".into());
    let file = File::create(&path).map_err(|error| format!("{path}: {error}"))?;
    let recorder = tracing_chrome::ChromeLayerBuilder::new().writer(file).include_args(true);
    let (layer, written_on_drop) = recorder.build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;

    let mut u = random::uniform::<f64>(shape!(~ 1500 ~ 1500), 1);
    for _ in 0..3 {
        for _ in 0..20 {
            u = lazy_kernel!(i j => 0.25 *
                (u[wrap(i - 1), j] + u[wrap(i + 1), j] + u[i, wrap(j - 1)] + u[i, wrap(j + 1)]));
        }
        u = &u - u.mean();
    }
    let spread = u.var(0).sqrt();
    println!("{}", spread.explain());
    println!("the standard deviation is {:.5}", spread.item()?);

    drop(written_on_drop);
    println!("wrote {path}; open it at https://ui.perfetto.dev");
    Ok(())
}
