"""What both runtimes share: the view, the HTTP routes, metrics and paging."""
