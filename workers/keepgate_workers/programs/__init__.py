"""Running a program that is not Keepgate's own. Registered commands and labs' code share all of this."""
