# Redmine reads this file as part of its own configuration.
config.secret_key_base = "scratch"
config.active_job.queue_adapter = :inline
Marginalia::Comment.components = %i[controller action request_id]
