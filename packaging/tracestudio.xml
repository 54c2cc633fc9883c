<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-tracestudio-trace">
    <comment>TraceStudio trace</comment>
    <icon name="tracestudio"/>
    <glob pattern="*.tstrace"/>
  </mime-type>
  <mime-type type="text/x-ptx">
    <comment>PTX assembly</comment>
    <sub-class-of type="text/plain"/>
    <glob pattern="*.ptx"/>
  </mime-type>
</mime-info>
