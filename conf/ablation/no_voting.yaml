# Tables 5 and 10: each test sample is seen once.
no_voting:
  test: {voting: false}
