//! The providers' wire formats: routes, requests, replies and errors. Nothing here does I/O.

pub mod errors;
mod json;
pub mod meter;
pub mod model_list;
pub mod request;
pub mod route;
pub mod usage_chunk;

/// The shape of a request and its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Chat Completions, and every endpoint compatible with it.
    Chat,
    /// OpenAI's legacy completions, whose replies report usage as Chat's do.
    Completions,
    /// OpenAI Responses.
    Responses,
    /// OpenAI-style embeddings.
    Embeddings,
    /// Gemini's `generateContent`, streamed or not.
    Gemini,
    GeminiEmbeddings,
    /// Bedrock's Converse, and the format of Amazon's Nova models, which is nearly the same.
    Converse,
}
