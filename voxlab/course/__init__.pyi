from .checking import (
    ChoiceExercise,
    Exercise,
    FunctionExercise,
    IncorrectAnswerError,
    PropertyExercise,
    ValueExercise,
    check_answer,
    load_exercises,
    require_array,
    show_solution,
)
from .experiments import (
    add_low_frequency_noise,
    can_swap_cohorts,
    classify_diagnoses,
    predict_on_splits,
    simulate_second_clinic,
    subsample_training_speakers,
    swap_cohorts,
)
from .notebook import NotebookStudy, display_text, is_interactive, start
from .parameters_cell import read_parameters
from .playback import encode_with_common_gain, play_sounds
from .preload import load_ipython_extension
from .results import describe_auc
from .source import format_source_html, get_source, show_source
from .widgets.cohort import explore_cohort
from .widgets.controls import Control, Menu, Slider
from .widgets.decisions import explore_decision, explore_subgroup
from .widgets.explorer import Explorer, PlayerState, View, show_explorer
from .widgets.features import explore_gibbs, explore_mel, explore_scattering
from .widgets.frontend import FigureState, PlotlyBundle, ScriptView, make_figure_view, read_script
from .widgets.scoring import Failure, Progress, Score, ScoringJob
from .widgets.synthesis import explore_voice
from .widgets.tuning import TuningPanel
from .widgets.tuning_files import ScoreHistory, save_tuned_params
from .widgets.vad import explore_vad
from .widgets.visits import explore_tasks
from .widgets.voice_input import NamedVoice, RecorderState, VoiceInput, VoiceMenu, make_example_menu

__all__ = [
    "ChoiceExercise",
    "Control",
    "Exercise",
    "Explorer",
    "Failure",
    "FigureState",
    "FunctionExercise",
    "IncorrectAnswerError",
    "Menu",
    "NamedVoice",
    "NotebookStudy",
    "PlayerState",
    "PlotlyBundle",
    "Progress",
    "PropertyExercise",
    "RecorderState",
    "Score",
    "ScoreHistory",
    "ScoringJob",
    "ScriptView",
    "Slider",
    "TuningPanel",
    "ValueExercise",
    "View",
    "VoiceInput",
    "VoiceMenu",
    "add_low_frequency_noise",
    "can_swap_cohorts",
    "check_answer",
    "classify_diagnoses",
    "describe_auc",
    "display_text",
    "encode_with_common_gain",
    "explore_cohort",
    "explore_decision",
    "explore_gibbs",
    "explore_mel",
    "explore_scattering",
    "explore_subgroup",
    "explore_tasks",
    "explore_vad",
    "explore_voice",
    "format_source_html",
    "get_source",
    "is_interactive",
    "load_exercises",
    "load_ipython_extension",
    "make_example_menu",
    "make_figure_view",
    "play_sounds",
    "predict_on_splits",
    "read_parameters",
    "read_script",
    "require_array",
    "save_tuned_params",
    "show_explorer",
    "show_solution",
    "show_source",
    "simulate_second_clinic",
    "start",
    "subsample_training_speakers",
    "swap_cohorts",
]
