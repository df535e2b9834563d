"""For the command adapter, which has yet to import it from the sheet's package."""

from keepgate.sheet.syntax import PAIRED as PAIRED
