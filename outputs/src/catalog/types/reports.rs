//! What the agent says about its own run.

use super::*;

const ALTERNATIVES: Argument = optional("alternatives", Markdown(0, 512), "What could be done instead");
const REPORT: &[Key] = &[REPORT_AS_ISSUE.or("create-issue"), TITLE_PREFIX, LABELS];

pub(super) static TYPES: &[Type] = &[
    Type::new(Kind::Noop, "noop", Reach::Run)
        .about("Say that you finished and that nothing needed doing.")
        .max(2)
        .with_keys(&[REPORT])
        .with_arguments(&[required(
            "message",
            Markdown(1, BODY_LIMIT),
            "What you checked, and why nothing was needed",
        )]),
    Type::new(Kind::MissingTool, "missing-tool", Reach::Run)
        .about("Report a tool or permission that you needed and lacked.")
        .max(20)
        .with_keys(&[REPORT])
        .with_arguments(&[
            required("reason", Markdown(1, 256), "What you needed it for, in at most 256 characters"),
            optional("tool", Line(128), "Its name"),
            ALTERNATIVES,
        ]),
    Type::new(Kind::MissingData, "missing-data", Reach::Run)
        .about("Report data that you needed and could not get.")
        .max(20)
        .with_keys(&[REPORT])
        .with_arguments(&[
            optional("data_type", Line(128), "What kind of data"),
            optional("reason", Markdown(0, 1024), "What you needed it for"),
            optional("context", Markdown(0, 1024), "Where you looked"),
            ALTERNATIVES,
        ]),
    Type::new(Kind::ReportIncomplete, "report-incomplete", Reach::Run)
        .about("Say that you could not finish. The run then fails.")
        .max(5)
        .with_keys(&[REPORT])
        .with_arguments(&[
            required("reason", Markdown(1, 1024), "What stopped you"),
            optional("details", Markdown(0, BODY_LIMIT), "What you tried"),
        ]),
];
