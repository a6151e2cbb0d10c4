"""The report's sections on round robins and on move-level measures."""
