//! The flow model: it solves for the rates of the kernels that run together, and advances from one
//! change to the next.
//!
//! [`description`] says what each kernel asks for, whatever runs beside it. [`placement`] gives it
//! SMs, [`residency`] a part of the L2, and [`topology`] its ways through the memory system. From
//! those follows its [`demand`], and [`timing`] gives its pace at any delays. [`network`] finds the
//! delays at which all demands fit. Times are in cycles.

mod calibration;
mod demand;
mod description;
mod fitted;
mod island;
mod model;
mod network;
mod placement;
mod regions;
mod residency;
mod stream;
mod tally;
mod timing;
mod topology;

pub(crate) use calibration::Descriptions;
pub(crate) use model::FlowModel;
