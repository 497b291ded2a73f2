"""A cluster's store, as a user reads it through the Kubernetes API. The records service is the other end."""
