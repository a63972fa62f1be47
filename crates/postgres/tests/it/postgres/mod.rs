mod connecting;
mod contract;
mod failures;
mod nodes;
mod released;
mod tables;
