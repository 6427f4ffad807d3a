"""The Kullback-Leibler loss, and either loss with entries left out or weighted."""
