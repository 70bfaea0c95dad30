pub mod engine;
mod http;
pub mod protocol;
pub mod resource;
pub mod server;
