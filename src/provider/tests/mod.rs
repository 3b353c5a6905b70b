mod faults;
mod models;
mod retry;
