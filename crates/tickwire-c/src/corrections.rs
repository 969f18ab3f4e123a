//! What a client has mispredicted, and by how much.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use tickwire::predict::{Correction, CorrectionLog};

use crate::foreign::{c_string, entity_number, not_negative, required, tw_entity};
use crate::handle::{tw_handle, with};
use crate::peer::End;
use crate::status::{Failure, Outcome, tw_status};

/// Which of a client's two logs of corrections to read.
pub type tw_correction_log = u32;
/// Of the entities that it controls or owns. These are what the player feels.
pub const TW_OWN_CORRECTIONS: tw_correction_log = 1;
/// Of all others that it predicts.
pub const TW_OTHER_CORRECTIONS: tw_correction_log = 2;

/// One difference between a prediction and the server's state.
#[repr(C)]
pub struct tw_misprediction {
    /// When they differed.
    tick: u64,
    /// As in "Body.velocity[1]", with the names on the wire. It is only the component if one side lacks that, and empty
    /// if one side lacks the entity or has teleported it.
    field: *const c_char,
    /// What was predicted, less the server's value, if the field `is_number`.
    error: f64,
    is_number: bool,
    reserved: [u64; 4],
}

/// What one rollback has done to one entity. Its pointers are good until the handle's next `tw_get_correction`.
#[repr(C)]
pub struct tw_correction {
    /// The tick that was gone back to.
    tick: u64,
    entity: tw_entity,
    /// How far the replay has left it from where it was: the distance between its positions, or else between its smooth
    /// numbers. It is 0 across a teleport or a despawn.
    size: f64,
    /// Every field that differed from the server's. There is none if only something that the entity touches did.
    mispredictions: *const tw_misprediction,
    misprediction_count: usize,
    /// All of this in one line, for a log.
    text: *const c_char,
    reserved: [u64; 4],
}

/// What the last `tw_correction` points at.
#[derive(Default)]
pub(crate) struct LentCorrection {
    text: CString,
    fields: Vec<CString>,
    mispredictions: Vec<tw_misprediction>,
}

// SAFETY: its pointers lead only into its own `fields`, which move with it.
unsafe impl Send for LentCorrection {}

impl LentCorrection {
    fn lend(&mut self, correction: &Correction) -> tw_correction {
        let all = &correction.mispredictions;
        self.text = c_string(&correction.to_string());
        self.fields = all.iter().map(|it| c_string(&it.field)).collect();
        let mispredictions = all.iter().zip(&self.fields).map(|(it, field)| tw_misprediction {
            tick: it.tick.get(),
            field: field.as_ptr(),
            error: it.error.unwrap_or(0.0),
            is_number: it.error.is_some(),
            reserved: [0; 4],
        });
        self.mispredictions = mispredictions.collect();
        tw_correction {
            tick: correction.tick.get(),
            entity: entity_number(correction.entity),
            size: correction.size,
            mispredictions: self.mispredictions.as_ptr(),
            misprediction_count: self.mispredictions.len(),
            text: self.text.as_ptr(),
            reserved: [0; 4],
        }
    }
}

fn log_of(end: &mut End, log: tw_correction_log) -> Outcome<&CorrectionLog> {
    let corrections = end.client()?.corrections();
    match log {
        TW_OWN_CORRECTIONS => Ok(&corrections.own),
        TW_OTHER_CORRECTIONS => Ok(&corrections.others),
        _ => Err(Failure::argument(format_args!("{log} is not a `tw_correction_log`"))),
    }
}

/// Tells of a log's last 128 corrections, from `index` 0 for the newest, and gives `TW_NONE` after the oldest.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_correction(
    client: tw_handle,
    log: tw_correction_log,
    index: usize,
    correction: Option<&mut MaybeUninit<tw_correction>>,
) -> tw_status {
    with(client, |peer| {
        let out = required(correction, "correction")?;
        let found = log_of(&mut peer.end, log)?.recent().nth_back(index);
        Ok(found.map(|found| out.write(peer.correction.lend(found))).is_some())
    })
}

/// Counts a log's corrections since the client has connected.
#[unsafe(no_mangle)]
pub extern "C" fn tw_count_corrections(
    client: tw_handle,
    log: tw_correction_log,
    count: Option<&mut MaybeUninit<u64>>,
) -> tw_status {
    with(client, |peer| {
        required(count, "count")?.write(log_of(&mut peer.end, log)?.count());
        Ok(())
    })
}

/// Counts those that were larger than `size`. Some that were less than a tenth larger are left out.
#[unsafe(no_mangle)]
pub extern "C" fn tw_count_corrections_over(
    client: tw_handle,
    log: tw_correction_log,
    size: f64,
    count: Option<&mut MaybeUninit<u64>>,
) -> tw_status {
    with(client, |peer| {
        let size = not_negative(size, "size")?;
        required(count, "count")?.write(log_of(&mut peer.end, log)?.count_over(size));
        Ok(())
    })
}

/// Tells the size that `percent` of them have stayed within, to a tenth. It is 0 if there were none.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_correction_percentile(
    client: tw_handle,
    log: tw_correction_log,
    percent: f64,
    size: Option<&mut MaybeUninit<f64>>,
) -> tw_status {
    with(client, |peer| {
        if !(0.0..=100.0).contains(&percent) {
            return Err(Failure::argument(format_args!(
                "`percent` is {percent}, and must be from 0 to 100"
            )));
        }
        required(size, "size")?.write(log_of(&mut peer.end, log)?.percentile(percent));
        Ok(())
    })
}
