# Fills Redmine with a few projects, and prints the ids that `pages.txt` asks for.

srand 1
Redmine::DefaultData::Loader.load("en")
Setting.notified_events = []
Setting.rest_api_enabled = "1"

admin = User.current = User.find_by!(login: "admin")
admin.update!(password: "scratch-password", must_change_passwd: false)
users = ["editor", *(1..23).map { |n| "user#{n}" }].map do |login|
  User.create!(login: login, firstname: login, lastname: "Test", mail: "#{login}@example.com",
               password: "scratch-password")
end
groups = (1..12).map { |n| Group.create!(lastname: "Team #{n}", users: users.sample(11)) }
fields = (1..3).map do |n|
  IssueCustomField.create!(name: "Field #{n}", field_format: "string", is_for_all: true,
                           is_filter: true, searchable: true, trackers: Tracker.all)
end

projects = (1..14).map { |n| Project.create!(name: "Project #{n}", identifier: "project-#{n}") }
main = projects.first
projects[1..3].each { |project| project.reload.set_parent!(main.reload) }
manager, *roles = Role.givable.to_a
projects.each { |project| Member.create!(project: project, user: users[0], roles: [manager]) }
users.drop(1).each { |user| Member.create!(project: main, user: user, roles: [roles.sample]) }
main.reload
versions = (1..12).map { |n| main.versions.create!(name: "1.#{n}", effective_date: Date.today + n) }
categories = (1..12).map { |n| main.issue_categories.create!(name: "Part #{n}", assigned_to: users[n]) }

add_issue = lambda do |project, attributes|
  Issue.create!(project: project, tracker: Tracker.all.sample, author: users.sample,
                subject: "Bread is stale", start_date: Date.today, due_date: Date.today + rand(9),
                estimated_hours: 4, custom_field_values: fields.to_h { |field| [field.id, "x"] },
                **attributes)
end
issues = (0...48).map do |n|
  add_issue.call(main, assigned_to: n < 14 ? users[0] : users.sample, category: categories.sample,
                       fixed_version: n < 12 ? versions[0] : versions[n % 12])
end
projects.drop(1).each { |project| add_issue.call(project, assigned_to: users[0]) }
mentions = issues.last(12).map { |issue| "##{issue.id}" }.join(", ")
epic = add_issue.call(main, description: "Bread: see #{mentions}", watcher_users: users.first(12))
12.times { add_issue.call(main, parent_issue_id: epic.id, assigned_to: users.sample) }
issues[20, 12].each do |other|
  IssueRelation.create!(issue_from: epic.reload, issue_to: other, relation_type: "relates")
end
([epic] * 14 + issues.first(16)).each_with_index do |issue, n|
  issue = Issue.find(issue.id)
  issue.init_journal(users[n % users.size], "Bread note #{n}")
  issue.update!(assigned_to: n < 14 ? users[n] : issue.assigned_to, done_ratio: n % 9 * 10)
end
entries = issues.first(30).map do |issue|
  TimeEntry.create!(project: main, issue: issue, user: users.sample, author: admin, hours: 1,
                    spent_on: Date.today, activity: TimeEntryActivity.first)
end

wiki = main.wiki || main.create_wiki!(start_page: "Wiki")
pages = ["Wiki", *(1..14).map { |n| "Page_#{n}" }].map do |title|
  page = WikiPage.new(wiki: wiki, title: title)
  page.save_with_content(WikiContent.new(text: "Bread", author: users.sample)) or raise title
  page
end
links = pages.map { |page| "[[#{page.title}]]" }.join(" ")
users.first(12).each { |user| pages[0].content.update!(text: "#{links} #{user.login}", author: user) }
boards = (1..11).map { |n| main.boards.create!(name: "Forum #{n}", description: "Bread") }
add_message = lambda do |board, parent = nil|
  Message.create!(board: board, parent: parent, author: users.sample, subject: "Bread", content: "Yes")
end
topics = ([boards[0]] * 13 + boards).map { |board| add_message.call(board) }
([topics[0]] * 13 + topics.first(13)).each { |topic| add_message.call(boards[0], topic) }
news = (projects + [main] * 11).map do |project|
  News.create!(project: project, author: users.sample, title: "Bread", description: "Fresh")
end
users.first(12).each { |user| news[0].comments.create!(author: user, comments: "Good") }
documents = (1..12).map do |n|
  main.documents.create!(title: "Bread #{n}", category: DocumentCategory.all.sample)
end
(documents + versions + [epic] * 11).each do |container|
  Attachment.create!(container: container, author: users.sample, file: "text", filename: "a.txt")
end

objects = { board: boards.first(1), document: documents, entry: entries, epic: [epic],
            group: groups, issue: issues, main: [main], news: news.first(1), role: roles,
            topic: topics.first(1), user: users, version: versions.first(1), editor: users.first(1) }
puts JSON.generate(objects.transform_values { |some| some.map(&:id) })
