"""What a run is: its settings, its record and its steps. Nothing here touches a file."""
