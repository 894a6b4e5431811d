"""What the command line prints about groups, and what the plots draw."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from tests.groups.support import defects, fit

EXPORT = "Variant;Visitors;Sign-ups\r\nControl;10412;521\r\n$5 off $9;10388;580\r\n<b>[red]form;10501;498\r\n"
TEST = "beta-bernoulli test.csv -c Sign-ups --trials Visitors --groups Variant"
SUPPLIERS = (
    "gamma-poisson defects.csv -c defects --exposure units --groups supplier --lower-is-better --seed 0"
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test.csv").write_text(EXPORT, encoding="utf-8-sig")
    defects().to_csv("defects.csv", index=False)

    def output(line, code=0):
        assert run(line.split()) == code
        return "".join(capsys.readouterr())

    return output


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def the_test():
    return bz.BetaBernoulli().fit(
        [521, 580, 498], [10412, 10388, 10501], ["Control", "$5 off $9", "<b>[red]form"]
    )


def test_fit_prints_the_table_of_decisions(command):
    text, row = (
        command(f"fit {TEST} --baseline Control"),
        the_test().compare_groups("Control").loc["$5 off $9"],
    )
    line = next(line for line in text.splitlines() if line.startswith("$5 off $9"))
    assert "baseline Control, where higher is better" in text
    assert "<b>[red]form" in text
    assert f"{row['prob_best']:.1%}" in line
    assert "{ratio:.3f} ({ratio_lb:.3f} to {ratio_ub:.3f})".format(**row) in line


def test_json_holds_the_unrounded_table(command):
    found = json.loads(command(f"fit {TEST} --baseline Control --lower-is-better --json"))["groups"]
    expected = the_test().compare_groups("Control", False)
    pd.testing.assert_frame_equal(pd.DataFrame(found).T.astype(float), expected, check_names=False)


def test_check_prints_both_twins_tables_and_the_report_plots_them(command, tmp_path):
    text = command(f"check {TEST} --baseline Control --seed 0 --report out.html")
    page = (tmp_path / "out.html").read_text()
    for heading in ("Against the baseline Control", "The same from the draws"):
        assert heading in text
        assert heading in page
    assert 'alt="Which group is best"' in page
    assert "<b>" not in page


def test_means_from_a_summary_table_of_billions(command, tmp_path):
    (tmp_path / "means.csv").write_text("arm,n,mean,sd\nA,2000000000,31.2,40\nB,2000000000,31.202,40\n")
    text = command("fit gaussian means.csv --sd sd --sample-weight n --groups arm --save means.nc")
    # The difference has the sd 40 sqrt(2 / 2e9) = 0.001265, so z is 1.581.
    assert "94.3%" in text
    assert "1.000064 (0.999999 to 1.000129)" in text
    assert command("predict means.nc means.csv").splitlines()[0].endswith("upper_mean")


def test_shares_are_compared_by_category(command, tmp_path):
    (tmp_path / "plans.csv").write_text("page,free,pro\nold,90,10\nnew,70,30\n")
    line = "fit dirichlet-multinomial plans.csv --groups page --json"
    every, one = (json.loads(command(line + more))["groups"] for more in ("", " --of pro"))
    assert every["pro"] == one
    assert one["new"]["prob_best"] == pytest.approx(every["free"]["old"]["prob_best"])


def test_many_groups_are_ranked_and_the_output_says_what_pooling_would_change(command):
    alone, pooled = command(f"fit {SUPPLIERS}"), command(f"fit {SUPPLIERS} --pool")
    assert "or --pool), the estimates would run" in alone
    assert "--pool" not in pooled
    assert "population_spread " in pooled
    ranking = json.loads(command(f"fit {SUPPLIERS} --pool --json"))["ranking"]
    assert len(ranking) == 200
    assert pooled.split("The worst 6")[1].splitlines()[7].startswith(list(ranking)[-1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {TEST} --baseline control", "Did you mean 'Control'"),
        ("fit gamma-poisson test.csv -c Sign-ups --baseline Control", "--groups"),
        ("fit gamma-poisson test.csv -c Sign-ups --pool", "groups"),
    ],
)
def test_a_bad_question_exits_with_a_message(command, line, message):
    assert message in command(line, code=2)


def test_the_plot_of_a_test_draws_its_table():
    model = the_test()
    table, figure = model.compare_groups("Control", False), bz.plot_groups(model, "Control", False)
    best, gap, loss = figure.axes
    figure.canvas.draw()
    assert [bar.get_width() for bar in best.patches] == table["prob_best"].tolist()
    assert [bar.get_width() for bar in loss.patches] == table["expected_loss"].tolist()
    np.testing.assert_allclose(
        np.array(gap.collections[0].get_segments())[..., 0], table.filter(like="difference_")
    )
    assert best.get_yticklabels()[0].get_text() == r"\$5 off \$9"


def test_the_plots_of_a_pooled_fit_draw_its_estimates_and_ranks():
    frame = defects(50)
    report = bz.check(bz.GammaPoisson(pool=True, random_state=0), frame["defects"], frame["units"], range(50))
    results = [name for name, plot in report.plots.items() if not plot.diagnostic]
    assert (next(iter(report.plots)), results[:2]) == ("density", ["ranking", "shrinkage"])
    ranking = report.reference.rank_groups()
    np.testing.assert_allclose(report.plot("ranking").axes[1].lines[0].get_xdata(), ranking["rank"])
    alone, pooled, _ = report.plot("shrinkage").axes[0].lines
    np.testing.assert_allclose(np.sort(alone.get_ydata()), np.sort(ranking["observed"]))
    np.testing.assert_allclose(np.sort(pooled.get_ydata()), np.sort(ranking["mean"]))


@pytest.mark.parametrize(
    ("plot", "model", "message"),
    [
        ("plot_shrinkage", fit(bz.GammaPoisson(), [1, 2], [1, 1]), "pool=True"),
        ("plot_groups", bz.GammaPoisson().fit([1, 2]), "no groups"),
        ("plot_ranking", bz.LinearRegression(), "conjugate model"),
    ],
)
def test_a_plot_names_the_fit_that_it_needs(plot, model, message):
    with pytest.raises(bz.InputError, match=message):
        getattr(bz, plot)(model)
