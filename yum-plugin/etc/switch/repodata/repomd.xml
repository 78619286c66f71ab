<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo">
  <revision>1</revision>
  <data type="primary">
    <checksum type="sha256">05264aaa88c9adfdf7da987bb09eb0a6d5b9786c66fcc73faa685a96739576e6</checksum>
    <location href="repodata/primary.xml"/>
    <timestamp>1</timestamp>
    <size>121</size>
  </data>
</repomd>
