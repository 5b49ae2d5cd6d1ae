"""Collections of any size: in chunks, written as they finish, resumed, and spread over workers."""
