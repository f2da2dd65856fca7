//! Cleans up a [`Listing`]: pins become what they name, unused instructions go, a load that has one
//! reader becomes its operand, and a result that is only assigned is computed in the variable.

use super::{
    Class, Instruction, Kind, Source,
    code::{Info, Listing},
};

/// The same function in fewer instructions, without pins.
pub fn tidy<O: Copy>(mut listing: Listing<O>) -> Listing<O> {
    let values = &listing.values;
    let mut readers = vec![0u32; values.len()];
    let mut kept = vec![true; listing.instructions.len()];
    for (instruction, kept) in listing.instructions.iter_mut().zip(&mut kept).rev() {
        let needed =
            |result: super::Value| readers[result.index()] > 0 || values[result.index()].variable;
        *kept = instruction.result.is_none_or(needed);
        if *kept {
            unpin(instruction, values);
            instruction.for_each_read(|value| readers[value.index()] += 1);
        }
    }
    merge_with_readers(&mut listing.instructions, values, &readers, &mut kept);
    let mut kept = kept.into_iter();
    listing.instructions.retain(|_| kept.next() == Some(true));
    listing
}

fn unpin<O>(instruction: &mut Instruction<O>, values: &[Info]) {
    for source in instruction.sources.iter_mut().flatten() {
        if let Source::Register(value) | Source::Either(value) = source {
            *value = values[value.index()].storage;
        }
    }
    if let Some(address) = &mut instruction.address {
        address.base = values[address.base.index()].storage;
        if let Some((index, _)) = &mut address.index {
            *index = values[index.index()].storage;
        }
    }
}

fn merge_with_readers<O: Copy>(
    instructions: &mut [Instruction<O>],
    values: &[Info],
    readers: &[u32],
    kept: &mut [bool],
) {
    let mut defined_at = vec![0; values.len()];
    // A load cannot move past a branch, a store, or a change to what may be part of its address.
    let mut barrier = 0;
    let mut previous = 0;
    for position in 0..instructions.len() {
        if !kept[position] {
            continue;
        }
        let mut instruction = instructions[position];
        for source in instruction.sources.iter_mut().rev().flatten() {
            let Source::Either(value) = *source else { continue };
            let definition = defined_at[value.index()];
            if readers[value.index()] != 1
                || values[value.index()].variable
                || definition <= barrier
            {
                continue;
            }
            let defining = instructions[definition];
            let clobbers = defining.updates_first
                && defining.sources[1..]
                    .iter()
                    .flatten()
                    .any(|it| it.value() == instruction.result);
            if matches!(instruction.kind, Kind::Copy) && definition == previous && !clobbers {
                kept[definition] = false;
                instruction = Instruction { result: instruction.result, ..defining };
                break;
            }
            let is_load = matches!(defining.kind, Kind::Copy) && defining.address.is_some();
            if is_load && instruction.address.is_none() {
                kept[definition] = false;
                (*source, instruction.address) = (Source::Memory, defining.address);
            }
        }
        instructions[position] = instruction;
        previous = position;
        let Some(result) = instruction.result else {
            barrier = position;
            continue;
        };
        defined_at[result.index()] = position;
        let info = values[result.index()];
        if info.variable && info.class == Class::Int {
            barrier = position;
        }
    }
}
