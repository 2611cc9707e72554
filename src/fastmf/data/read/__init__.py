"""Reading files, frames and matrices."""
