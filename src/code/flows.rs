//! Gives the control flow of single functions, and reads no more of an image than necessary.

use super::{ControlFlow, Survey};
use crate::image::Image;

/// Caches a survey of the whole image, which is costly, so reuse one value for all queries.
pub(crate) struct Flows<'i> {
    image: &'i Image<'i>,
    /// The analysis of all functions, made on first use. A query for a kernel that calls nothing does not need it.
    survey: Option<Survey<'i>>,
    is_first: bool,
}

impl<'i> Flows<'i> {
    pub fn new(image: &'i Image<'i>) -> Self {
        Self {
            image,
            survey: None,
            is_first: true,
        }
    }

    /// The control-flow graph of the function that starts at `address`. `None` if no decodable function does.
    pub fn at(&mut self, address: u64) -> Option<ControlFlow> {
        if std::mem::take(&mut self.is_first)
            && let Some(flow) = Survey::of_lone_kernel(self.image, address)
        {
            return Some(flow);
        }
        self.survey = self.survey.take().or_else(|| Survey::of(self.image));
        self.survey.as_ref()?.control_flow(address)
    }
}
