# Redmine with a log of each request's queries, which `truth.py` describes.
# The log is written at exit, so that writing it adds no pause to the traffic.

require File.expand_path("config/environment")

module QueryLog
  REQUESTS = []
  OWN_CODE = %r{\A#{Regexp.escape(Rails.root.to_s)}/(app|lib)/}

  %i[async_exec exec_params query].each do |name|
    define_method(name) do |sql, *arguments|
      super(sql, *arguments).tap do |result|
        REQUESTS.last[:calls] << [sql, result.values, caller_locations] if REQUESTS.any?
      end
    end
  end

  def self.entry(sql, rows, stack)
    places = stack.map { |frame| "#{frame.path}:#{frame.lineno}" }.uniq
    source = places.grep(OWN_CODE).first(6).map { |place| place.delete_prefix("#{Rails.root}/") }
    { sql: sql, rows: rows.map { |row| row.map(&:to_s) }, site: places.sort.hash, source: source }
  end
end

PG::Connection.prepend(QueryLog)

at_exit do
  File.open(ENV.fetch("QUERY_LOG"), "w") do |log|
    QueryLog::REQUESTS.each do |request|
      calls = request[:calls].map { |call| QueryLog.entry(*call) }
      log.puts JSON.generate(page: request[:page], calls: calls)
    end
  end
end

run(lambda do |env|
  QueryLog::REQUESTS << { page: env["REQUEST_URI"], calls: [] }
  Rails.application.call(env)
end)
