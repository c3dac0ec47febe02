# It has no settings.
{}
