"""Run by `keepgate_service.database.migrate`, which holds the writer lock on the connection it passes."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
