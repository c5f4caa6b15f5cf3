"""Models, argument checks, linear algebra and the loop that every solver runs on."""
