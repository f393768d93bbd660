"""What a visitor's own intervention does to the answers."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from grok_app.charts.heatmaps import input_grid
from grok_app.ui.page import CheckpointPage
from grok_app.words import loss_text, percent
from grok_core.network.loss import Scores


def show_effect(
    page: CheckpointPage,
    scores: Scores,
    baseline: Scores,
    baseline_name: str,
    figures: DeltaGenerator,
    picture: DeltaGenerator,
) -> None:
    measures = {
        "Loss": [loss_text(each.loss) for each in (scores, baseline)],
        "Accuracy": [percent(each.accuracy) for each in (scores, baseline)],
        "Confidence": [percent(each.confidence.mean().item()) for each in (scores, baseline)],
    }
    with figures, st.container(horizontal=True):
        for name, (value, before) in measures.items():
            st.metric(
                name,
                value,
                f"{baseline_name}: {before}",
                delta_color="off",
                delta_arrow="off",
                border=True,
            )
    with picture:
        page.chart(
            "Confidence on every input",
            input_grid(page.task, scores.confidence, "probability", highest=1.0),
            "The probability of the right answer: yellow is sure of it, and purple is lost.",
            height=340,
        )
