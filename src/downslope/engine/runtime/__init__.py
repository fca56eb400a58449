"""Plans, the memory that they work on, and the threads that replay them."""
