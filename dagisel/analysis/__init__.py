"""Which values differ between lanes, where lanes wait, and which loads see unchanging memory."""
