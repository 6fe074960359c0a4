"""Tables, figures and pages made from the record of a sweep."""
