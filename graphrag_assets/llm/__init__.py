"""Model calls: tasks, the client, the limiter, the Ray fan-out and the embedders."""
