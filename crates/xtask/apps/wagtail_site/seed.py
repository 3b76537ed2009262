"""Fills Wagtail with a small site, and prints the ids that `pages.txt` asks for."""

# mypy: disable-error-code="import-not-found,import-untyped"

import io
import json
import random
from datetime import date
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile
from PIL import Image as Picture
from wagtail.contrib.forms.models import FormSubmission
from wagtail.contrib.redirects.models import Redirect
from wagtail.contrib.search_promotions.models import Query, SearchPromotion
from wagtail.documents.models import Document
from wagtail.images.models import Image
from wagtail.models import Collection, GroupPagePermission, Site, Workflow
from wagtail.test.demosite import models as demo

chance = random.Random(1)
home = Site.objects.get().root_page
Site.objects.update(hostname="127.0.0.1")


def add_user(name: str, *groups: Any, **flags: bool) -> Any:
    user = User.objects.create_user(name, f"{name}@example.com", "scratch-password", **flags)
    user.groups.set(groups)
    return user


def file_fields(title: str, name: str, content: bytes) -> dict[str, Any]:
    return {
        "title": title,
        "file": ContentFile(content, name),
        "collection": chance.choice(collections),
        "uploaded_by_user": chance.choice(users),
    }


def add_page(parent: Any, page: Any) -> Any:
    page.owner = chance.choice(users)
    parent.add_child(instance=page)
    page.save_revision(user=page.owner, log_action=True).publish(user=page.owner)
    page.refresh_from_db()
    return page


def rich_text() -> str:
    links = (f'<a linktype="document" id="{one.id}">file</a>' for one in documents[:3])
    return f"<p>Bread and butter {' '.join(links)}</p>"


def related_links(model: Any, pages: list[Any]) -> list[Any]:
    return [model(title="See also", link_page=page) for page in pages]


groups = [Group.objects.create(name=f"Team {number}") for number in range(12)]
staff = list(Group.objects.filter(name__in=["Editors", "Moderators"]))
admin = add_user("admin", is_superuser=True, is_staff=True)
editor = add_user("editor", *staff)
users = [admin, editor, *(add_user(f"user{n}", staff[0], chance.choice(groups)) for n in range(22))]

root = Collection.get_first_root_node()
collections = [root.add_child(name=f"Collection {number}") for number in range(12)]
png = io.BytesIO()
Picture.new("RGB", (40, 30)).save(png, "PNG")
images = [
    Image.objects.create(**file_fields(f"Bread {n}", "a.png", png.getvalue())) for n in range(32)
]
documents = [
    Document.objects.create(**file_fields(f"Bread {n}", "a.txt", b"text")) for n in range(26)
]
for file in images + documents:
    file.tags.add(f"tag{chance.randrange(15)}")

blog = add_page(home, demo.BlogIndexPage(title="Blog"))
calendar = add_page(home, demo.EventIndexPage(title="Events"))
sections = [add_page(home, demo.StandardIndexPage(title=f"Section {n}")) for n in range(11)]
for section, group in zip(sections, groups):
    GroupPagePermission.objects.create(group=group, page=section, permission_type="change")
articles = [
    add_page(sections[number % 2], demo.StandardPage(title=f"Bread {number}", body=rich_text()))
    for number in range(26)
]
posts = []
for number in range(24):
    post = demo.BlogEntryPage(title=f"Bread post {number}", body=rich_text(), date=date(2024, 1, 1))
    post.feed_image = chance.choice(images)
    post.tags.add(f"tag{chance.randrange(15)}")
    if number < 4:
        post.related_links = related_links(demo.BlogEntryPageRelatedLink, articles[number:][:12])
        slides = chance.sample(images, 11)
        post.carousel_items = [demo.BlogEntryPageCarouselItem(image=image) for image in slides]
    posts.append(add_page(blog, post))
events = []
for number in range(14):
    event = demo.EventPage(title=f"Butter {number}", audience="public", location="Hall", cost="0")
    event.date_from, event.feed_image = date(2024, 1, 1), images[0]
    event.speakers = [demo.EventPageSpeaker(first_name="A", image=chance.choice(images))]
    events.append(add_page(calendar, event))
forms = []
for number in range(11):
    form = demo.FormPage(title=f"Form {number}")
    form.form_fields = [demo.FormField(label="Name", field_type="singleline")]
    forms.append(add_page(sections[2], form))
    for _ in range(12):
        FormSubmission.objects.create(page=form, form_data={"name": "A"})

for user in users[:14]:
    posts[0].save_revision(user=user, log_action=True)
workflow = Workflow.objects.get()
for page in articles[:13]:
    page.save_revision(user=editor, log_action=True)
    workflow.start(page, editor)
for page in events[:12]:
    page.locked, page.locked_by, page.locked_at = True, admin, page.last_published_at
    page.save()
for number, page in enumerate(articles):
    Redirect.add_redirect(f"/old/{number}", page)
    query = Query.get(f"word {number}")
    query.add_hit()
    SearchPromotion.objects.create(query=query, page=page)

objects = {
    "article": articles[13:],
    "blog": [blog],
    "calendar": [calendar],
    "collection": collections,
    "document": documents,
    "event": events,
    "form": forms,
    "group": groups,
    "home": [home],
    "image": images,
    "long_post": posts[:4],
    "post": posts[4:],
    "revised_post": posts[:1],
    "section": sections[:2],
    "submitted": articles[:13],
    "used_document": documents[:3],
    "used_image": images[:1],
    "user": users[2:],
    "workflow": [workflow],
}
print(json.dumps({kind: [one.id for one in some] for kind, some in objects.items()}))
