"""The public API for plugins that implement `register_importer`."""

from superwitness.imports.files import MAX_RECORD as MAX_RECORD
from superwitness.imports.files import ZSTD_MAGIC as ZSTD_MAGIC
from superwitness.imports.files import ImportFile as ImportFile
from superwitness.imports.importers import Imported as Imported
from superwitness.imports.importers import ImportedVerdict as ImportedVerdict
from superwitness.imports.importers import Importer as Importer
from superwitness.imports.times import read_time as read_time
from superwitness.imports.times import unreadable_time as unreadable_time
from superwitness.imports.transcripts import Transcript as Transcript
