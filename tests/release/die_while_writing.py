"""Run each job of a JSON file in a process that the system kills in the middle of a write."""

import importlib
import json
import os
import pkgutil
import resource
import signal
import sys
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback
from rs_learning.processing_algorithms.provider import Provider
from rs_learning.rs_learning_plugin import workflows

application = QgsApplication([], False)
application.initQgis()
application.processingRegistry().addProvider(provider := Provider())
for module in pkgutil.iter_modules(workflows.__path__, f"{workflows.__name__}."):
    importlib.import_module(module.name)
endings = {}
for name, (parameters, limit) in json.loads(Path(sys.argv[1]).read_text()).items():
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        provider.algorithm(name).run(parameters, QgsProcessingContext(), QgsProcessingFeedback())
        os._exit(0)
    endings[name] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
print(json.dumps(endings), flush=True)
os._exit(0)
