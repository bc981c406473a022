"""`rampsvm export`."""

from argparse import Namespace
from pathlib import Path

from rampsvm.cli import summary
from rampsvm.cli.inputs import model_path
from rampsvm.cli.outputs import refuse_overwriting
from rampsvm.io.export import export_libsvm, export_onnx
from rampsvm.io.model_file import load


def run(arguments: Namespace) -> None:
    path = Path(arguments.out)
    if arguments.format is None and path.suffix.lower() != ".onnx":
        raise ValueError("Give --format onnx or --format libsvm, or end the file's name in .onnx.")
    if arguments.uncalibrated and arguments.format != "libsvm":
        raise ValueError("--uncalibrated is for --format libsvm; ONNX holds the calibration.")
    ranges = [Path(f"{path}.range")] if arguments.format == "libsvm" else []
    refuse_overwriting([path, *ranges], [model_path(arguments)])
    model = load(model_path(arguments))
    if arguments.format == "libsvm":
        written = export_libsvm(model, path, uncalibrated=arguments.uncalibrated)
    else:
        export_onnx(model, path)
        written = [path]
    if arguments.json:
        summary.print_json({"files": written})
    else:
        summary.print_lines(f"Wrote {file}" for file in written)
        if len(written) > 1:
            scale = summary.shell_command("svm-scale", "-r", written[1], "DATA")
            summary.print_lines([f"Scale rows before svm-predict sees them: {scale} > SCALED"])
