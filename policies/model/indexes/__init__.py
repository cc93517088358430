"""What a Cluster keeps ready so that placement rules need not look at every node and pod."""
