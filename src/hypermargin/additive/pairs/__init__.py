"""Terms of two variables: their encoding, their selection and their export."""
