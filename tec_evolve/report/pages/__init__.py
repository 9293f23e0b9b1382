"""What only the review page and the HTML report need. The templates are in ../templates."""
