# Tries the pull-request check of action.yml on a folder with one migration.
name: Action

on:
  pull_request:
    paths: [action.yml, packaging/check, .github/workflows/action.yml]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    services:
      postgres:
        image: postgres:17
        env:
          POSTGRES_HOST_AUTH_METHOD: trust
        ports: ["5432:5432"]
        options: --health-cmd pg_isready --health-interval 2s --health-retries 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: mkdir db && echo "CREATE TABLE orders (id int PRIMARY KEY)" > db/V1__orders.sql
      - uses: ./
        with:
          database-url: postgres://postgres@localhost/postgres
          folder: db
          deny: drop,rename
