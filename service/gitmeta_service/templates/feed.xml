<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ request.base_url }}</id>
  <title>{{ title }}</title>
  <subtitle>New snapshots and tag moves</subtitle>
  <updated>{{ updated|iso }}</updated>
  <author><name>gitmeta</name></author>
  <link rel="self" type="application/atom+xml" href="{{ request.base_url }}"/>
  <link rel="alternate" type="text/html" href="{{ page }}"/>
  {%- for event, link in entries %}
  <entry>
    <id>urn:gitmeta:{{ event.release }}:{{ event.channel or "" }}:{{ event.id }}</id>
    <title>{{ event.text|plain }}{{ " (%s)"|format(event.advisories|length|count("security advisory", "security advisories")) if event.advisories }}</title>
    <updated>{{ event.time|iso }}</updated>
    {%- if event.by %}
    <author><name>{{ event.by|plain }}</name></author>
    {%- endif %}
    <category term="{{ event.event }}"/>
    <link rel="alternate" type="text/html" href="{{ link }}"/>
    <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">
      {%- if event.note %}
      <p>{{ event.note|plain }}</p>
      {%- endif %}
      <ul>
        {%- for advisory in event.advisories %}
        <li>{{ [advisory.id, advisory.severity, advisory.title, advisory.cves|join(", ")]|select|join(" · ")|plain }}</li>
        {%- endfor %}
        {%- for name, snapshot in event.after|dictsort if snapshot != event.before.get(name) %}
        <li>{{ name }}: {{ "curated " if snapshot.curated }}snapshot {{ snapshot.id[:12] }} of {{ snapshot.time|when }}</li>
        {%- endfor %}
      </ul>
    </div></content>
  </entry>
  {%- endfor %}
</feed>
