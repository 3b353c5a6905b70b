mod errors;
mod models;
mod retry;
