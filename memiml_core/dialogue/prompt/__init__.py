"""What a reply is conditioned on: remembered exchanges and the conversation."""
