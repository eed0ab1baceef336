"""What all the tools share: printing, and the array libraries that tvmops is compared with."""
