"""A store in a bucket: the client, the lease, and the parts and reply cache over them."""
