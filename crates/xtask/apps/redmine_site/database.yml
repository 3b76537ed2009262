# libpq's variables name the server. A request id makes every text new, so nothing is prepared.
production:
  adapter: postgresql
  database: <%= ENV["PGDATABASE"] %>
  prepared_statements: false
